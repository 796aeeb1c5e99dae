package configkeys

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// trimFields trims the plain text of a struct, and of those squashed into it. A secret has a type of its own, and is left as it is.
func trimFields(v reflect.Value) (err error) {
	for i := range v.NumField() {
		key, options, _ := strings.Cut(v.Type().Field(i).Tag.Get("mapstructure"), ",")
		if strings.Contains(options, "squash") {
			err = trimFields(v.Field(i))
		} else if key != "" && key != "-" {
			err = trim(key, v.Field(i).Addr().Interface())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trim copies a list or a map, since it may be a default that others share.
func trim(key string, field any) error {
	switch field := field.(type) {
	case *string:
		*field = strings.TrimSpace(*field)
	case *[]string:
		*field = slices.Clone(*field)
		for i, item := range *field {
			(*field)[i] = strings.TrimSpace(item)
		}
	case *map[string]string:
		typed := *field
		*field = maps.Clone(typed)
		clear(*field)
		for name, value := range typed {
			name = strings.TrimSpace(name)
			if _, taken := (*field)[name]; taken {
				return fmt.Errorf("%s: %q is given twice, with different spaces around it", key, name)
			}
			(*field)[name] = strings.TrimSpace(value)
		}
	}
	return nil
}
