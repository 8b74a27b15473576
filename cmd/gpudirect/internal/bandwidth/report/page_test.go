package report

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth"
)

func TestThePageLeavesOutTheAPIServersAddress(t *testing.T) {
	page := Page{
		APIServer: "https://192.0.2.7/projects/123", Result: &bandwidth.Result{Plan: &bandwidth.Plan{}},
		RunErr: errors.New(`Get "https://192.0.2.7/projects/123/api": dial tcp 192.0.2.7:443: i/o timeout`),
	}
	assert.Contains(t, page.Markdown(), `Get "API-SERVER/api": dial tcp API-SERVER:443: i/o timeout`)
}
