package text

import (
	"bytes"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// IsHugeQuantity reports whether Kubernetes' parser could take minutes over a resource quantity.
func IsHugeQuantity(quantity []byte) bool {
	const maxLength = 64
	return len(quantity) > maxLength || (bytes.ContainsAny(quantity, "eE") && longExponent.Match(quantity))
}

// ParseQuantity reads a resource quantity that is neither huge nor negative.
func ParseQuantity(text string) (resource.Quantity, error) {
	if !IsHugeQuantity([]byte(text)) {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%q is not an amount such as 2, 500m or 4Gi", text)
}
