package text

import "strings"

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// EscapePointer makes a key one step of a JSON pointer (RFC 6901).
func EscapePointer(key string) string { return pointerEscaper.Replace(key) }

// UnescapePointer undoes EscapePointer.
func UnescapePointer(step string) string { return pointerUnescaper.Replace(step) }
