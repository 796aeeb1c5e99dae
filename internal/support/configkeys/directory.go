package configkeys

import (
	"fmt"
	"strings"
)

// CheckDirectory refuses a path that only a shell would understand. Taken as it is, it would make a directory named ~.
func CheckDirectory(key, directory string) error {
	if strings.HasPrefix(directory, "~") {
		return fmt.Errorf("%s: the ~ in %q is not expanded: give the whole path, or begin it with ${env:HOME}", key, directory)
	}
	return nil
}
