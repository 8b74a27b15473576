package text

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// syntaxErrorPattern matches the YAML library's syntax errors when they lack a line, as they do on the first.
var syntaxErrorPattern = regexp.MustCompile(`^((found|did not find|could not find) |[a-z ]+ not allowed in this context)`)

// YAMLError turns the YAML library's "yaml: line 3: cause" into "file:3: cause".
func YAMLError(filename string, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = typeErr.Errors[0]
	}
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	}
	if strings.Contains(message, "mapping values are not allowed") {
		message += `; check the indentation, quote a value that holds ": ", and see that an ordinary space follows the colon of the key above`
	}
	if syntaxErrorPattern.MatchString(message) {
		message = "line 1: " + message
	}
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", filename, rest)
	}
	return fmt.Errorf("%s: %s", filename, message)
}
