package otlpprofile

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

const (
	keyNamespace = "k8s.namespace.name"
	keyService   = "service.name"
)

// Producer is a service with all its replicas. It is the unit among which shared room is divided.
type Producer struct{ Namespace, Service string }

// ProducerOf returns a resource's producer. It holds nothing of the message, and cuts long names.
func ProducerOf(resource pcommon.Resource) Producer {
	const maxNameBytes = 256
	name := func(key string) string {
		value, found := resource.Attributes().Get(key)
		if !found {
			return ""
		}
		text := value.AsString()
		return strings.Clone(validText(text[:min(len(text), maxNameBytes)]))
	}
	return Producer{name(keyNamespace), name(keyService)}
}

// ProducerWith is ProducerOf for a target's attributes.
func ProducerWith(attributes map[string]string) Producer {
	return Producer{attributes[keyNamespace], attributes[keyService]}
}

// Attributes returns the resource attributes that name the producer.
func (p Producer) Attributes() map[string]string {
	return map[string]string{keyNamespace: p.Namespace, keyService: p.Service}
}
