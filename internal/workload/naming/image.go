package naming

import "strings"

// Attributes that several sources give.
const (
	ServiceVersion = "service.version"
	ImageName      = "container.image.name"
	ImageTags      = "container.image.tags"
)

// AddImage adds the name and tag of a reference such as registry:5000/shop/web:1.2@sha256:ab.
// It returns the version that the reference gives: the tag, the digest, both, or none.
func AddImage(attributes map[string]string, reference string) (version string) {
	if reference == "" || strings.HasPrefix(reference, "sha256:") { // an id, which names nothing
		return ""
	}
	name, digest, _ := strings.Cut(reference, "@")
	var tag string
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}
	if attributes[ImageName] = name; tag != "" {
		attributes[ImageTags] = tag
	} else if digest == "" {
		attributes[ImageTags] = "latest"
	}
	return strings.Trim(tag+"@"+digest, "@")
}
