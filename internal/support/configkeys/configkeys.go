// Package configkeys reads a configuration as people type it. Unlike confmap, it answers
// an unknown key with the list of known ones, and drops the spaces around a value.
package configkeys

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/confmap"
)

// Unmarshal is conf.Unmarshal, for use in the Unmarshal method of the struct T.
func Unmarshal[T any](conf *confmap.Conf, into *T) error {
	known := keysOf(reflect.TypeFor[T]())
	for _, key := range slices.Sorted(maps.Keys(conf.ToStringMap())) {
		if !slices.Contains(known, key) {
			return fmt.Errorf("unknown key %q: the keys are %s", key, strings.Join(known, ", "))
		}
	}
	if err := conf.Unmarshal(into); err != nil {
		return err
	}
	return trimFields(reflect.ValueOf(into).Elem())
}

// keysOf lists a struct's own keys before those of the structs squashed into it.
func keysOf(t reflect.Type) []string {
	var own, squashed []string
	for field := range t.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("mapstructure"), ",")
		if strings.Contains(options, "squash") {
			squashed = append(squashed, keysOf(field.Type)...)
		} else if key != "" && key != "-" {
			own = append(own, key)
		}
	}
	return append(own, squashed...)
}
