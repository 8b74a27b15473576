package plan

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// WriteTable writes each plan, with one row for each kind of resource.
func (plans Plans) WriteTable(w io.Writer) {
	for i, p := range plans {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "GPUPool %s would create:\n\nKIND\tCOUNT\tNAME\tDETAILS\n", p.Pool)
		p.writeResources(w)
		paragraph(w, "", p.Notes)
		paragraph(w, "Warning: ", p.Warnings)
		p.writeWorkloads(w)
		fmt.Fprint(w, "\nIt needs these IAM permissions:\n\n")
		for _, permission := range p.Permissions {
			fmt.Fprintln(w, " ", permission)
		}
	}
}

func paragraph(w io.Writer, prefix string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s%s\n", prefix, strings.Join(lines, "\n"+prefix))
	}
}

func (p Plan) writeResources(w io.Writer) {
	kinds := list.Unique(list.Map(p.Resources, func(r gke.Resource) string { return r.Kind }))
	// The node pool is made last, and is what costs money.
	if at := slices.Index(kinds, "node pool"); at >= 0 {
		kinds = slices.Concat(kinds[at:], kinds[:at])
	}
	for _, kind := range kinds {
		all := list.Filter(p.Resources, func(r gke.Resource) bool { return r.Kind == kind })
		names, details := list.Map(all, func(r gke.Resource) string { return r.Name }), list.Unique(list.Map(all, func(r gke.Resource) string { return r.Details }))
		if len(details) > 2 {
			details = []string{details[0] + " to " + details[len(details)-1]}
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", kind, len(all), strings.Join(text.Ranges(names), ", "), strings.Join(details, "; "))
	}
}

func (p Plan) writeWorkloads(w io.Writer) {
	if p.Workloads == nil {
		return
	}
	if len(p.Workloads) == 0 {
		fmt.Fprint(w, "\nIt would take no workload that runs today.\n")
		return
	}
	fmt.Fprint(w, "\nIt would change where these workloads go. A job that has begun stays where it is until it starts again:\n\nNAMESPACE\tWORKLOAD\tTODAY\tWITH THIS POOL\n")
	for _, workload := range p.Workloads {
		fmt.Fprintf(w, "%s\t%s/%s\t%s\t%s\n", workload.Namespace, workload.Kind, workload.Name, workload.From, cmp.Or(workload.Refusal, workload.To))
	}
}
