package configkeys

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/confmap"
)

type client struct {
	Endpoint string              `mapstructure:"endpoint"`
	Token    configopaque.String `mapstructure:"token"`
}

type settings struct {
	Client client            `mapstructure:",squash"`
	Globs  []string          `mapstructure:"globs"`
	Match  map[string]string `mapstructure:"match"`
}

func TestSpacesAroundAnythingButASecretAreDropped(t *testing.T) {
	var got settings
	require.NoError(t, Unmarshal(confmap.NewFromStringMap(map[string]any{
		"endpoint": " http://a/\u00a0\n", "token": " secret ", "globs": "/a b, /c", "match": map[string]any{" name ": " web "},
	}), &got))
	assert.Equal(t, settings{client{"http://a/", " secret "}, []string{"/a b", "/c"}, map[string]string{"name": "web"}}, got)

	err := Unmarshal(confmap.NewFromStringMap(map[string]any{"match": map[string]any{"name ": "a", "name": "b"}}), &got) //nolint:gocritic // the spaces are what is tested
	assert.ErrorContains(t, err, `match: "name" is given twice`)
}
