package provision

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

var sequences = flag.Int("sequences", 25, "how many sequences the model test runs, seeded from 1")

var (
	modelNames = []string{"a", "b"}
	modelSpecs = []string{
		"machineType: a3-high", "machineType: a3-high", "machineType: a3-high, capacity: Spot", "machineType: a3-high, zone: europe-west4-a",
		"machineType: g2-standard-4", "machineType: a4x, capacity: Reservation, reservation: r",
	}
	modelFaults = []*emulator.Fault{
		emulator.ServerError(), emulator.ConnectionReset(), emulator.LostAnswer(), emulator.TooManyRequests(), emulator.ClusterBusy(),
		emulator.ServerError().InOperation(), emulator.GPUQuota(), emulator.Stockout(),
	}
)

// model does to a world what admins, users, Google and bad luck would, in a random order.
type model struct {
	*world
	random *rand.Rand
	log    []string
	// retained holds the names whose last pool may rightly have left something behind.
	retained map[string]bool
	// jobs holds what the webhook records for each.
	jobs map[string][]v1alpha1.JobChoice
	pods int
}

func TestRandomSequences(t *testing.T) {
	var mu sync.Mutex
	var calls, pods, torndown int
	for seed := range uint64(*sequences) {
		runInWorld(t, fmt.Sprint(seed+1), func(w *world) {
			m := &model{world: w, random: rand.New(rand.NewPCG(seed+1, 0)), retained: map[string]bool{}, jobs: map[string][]v1alpha1.JobChoice{}}
			w.subnetsMayVanish = true
			defer func() {
				if w.Failed() {
					w.Log(strings.Join(m.log, "\n"))
				}
			}()
			for range 30 {
				m.act()
			}
			m.settle()
			mu.Lock()
			defer mu.Unlock()
			calls, pods, torndown = calls+len(w.cloud.Calls()), pods+m.pods, torndown+len(w.events.with("Deleting: deleting node pool"))
		})
	}
	t.Logf("%d sequences: %d cloud calls, %d pods, %d node pools torn down", *sequences, calls, pods, torndown)
}

func pick[T any](m *model, options ...T) T { return options[m.random.IntN(len(options))] }

func (m *model) note(format string, args ...any) { m.log = append(m.log, fmt.Sprintf(format, args...)) }

func (m *model) act() {
	switch roll := m.random.IntN(10); {
	case roll < 4:
		m.administer()
	case roll < 6:
		m.submit()
	default:
		m.provision()
	}
}

// administer does one thing to one pool. It is also called in the middle of a pass.
func (m *model) administer() {
	pool := m.newPool(pick(m, modelNames...), pick(m, modelSpecs...)+pick(m, "", ", provisioning: Eager")+pick(m, "", ", deletionPolicy: Delete", ", deletionPolicy: Delete"))
	stored := pool.DeepCopy()
	if !m.refresh(stored) {
		m.note("create %s: %+v", pool.Name, pool.Spec)
		m.add(pool)
		return
	}
	action := pick(m, "delete", "delete", "replace", "maxNodes: 5", "cordoned: true", "cordoned: false", "priority: 1", "deletionPolicy: Delete", "deletionPolicy: Retain")
	m.note("%s: %s", pool.Name, action)
	switch action {
	case "delete":
		if !m.isHeld(stored) {
			require.NoError(m, client.IgnoreNotFound(m.kube.Delete(m.Context(), stored)))
			m.noteGoing(stored)
		}
	case "replace":
		// kubectl sends the file, which has no finalizer and none of our annotations.
		if stored.Finalizers, stored.Annotations = nil, nil; stored.DeletionTimestamp.IsZero() || !m.isHeld(stored) {
			m.update(stored)
		}
	default:
		require.NoError(m, yaml.Unmarshal([]byte(action), &stored.Spec))
		if stored.Generation++; stored.DeletionTimestamp.IsZero() || !m.isHeld(stored) {
			m.update(stored)
		}
	}
}

// update may lose to a write of the provisioner's, as an admin's can.
func (m *model) update(pool *v1alpha1.GPUPool) {
	if m.kube.Update(m.Context(), pool.DeepCopy()) == nil && !pool.DeletionTimestamp.IsZero() {
		m.noteGoing(pool)
	}
}

// isHeld is the chart's admission policy, which the end-to-end tests hold to the same rule.
func (m *model) isHeld(pool *v1alpha1.GPUPool) bool {
	return pool.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete && len(pool.Finalizers) == 0 && len(pool.Status.Resources) > 0
}

func (m *model) noteGoing(pool *v1alpha1.GPUPool) {
	if pool.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete {
		m.retained[pool.Name] = true
	} else if len(pool.Finalizers) > 0 && pool.DeletionTimestamp.IsZero() {
		// One that goes before the provisioner has seen it leaves an earlier pool's as they were.
		m.retained[pool.Name] = false
	}
}

// submit adds a pod to one of a few jobs, and sometimes takes its label off.
func (m *model) submit() {
	m.pods++
	job := pick(m, "x", "y", "z")
	pod := gpuPod(fmt.Sprint(job, m.pods), job, "a3-high", 8)
	result, refusal := m.admit(pod, m.jobs[job]...)
	m.note("pod %s: %s %v", pod.Name, pod.Annotations[v1alpha1.InjectedAnnotation], refusal)
	if refusal != nil {
		require.Regexp(m, "the job's first pod|only just been created", refusal.Error(), "a second pool refuses nobody")
		return
	}
	if result.JobChoice != nil {
		m.jobs[job] = append(m.jobs[job], *result.JobChoice)
		require.False(m, result.Pool != nil && (result.Pool.Spec.Cordoned || result.Pool.IsBlocked()), "a new job went to a pool that is closed")
	}
	if facts.IsGated(pod) && m.random.IntN(3) == 0 {
		delete(pod.Labels, v1alpha1.WaitingForLabel)
		require.NoError(m, m.kube.Update(m.Context(), pod))
	}
}

// provision takes a step in which one call, if there are that many, fails, or is the provisioner's last, or has an admin act.
func (m *model) provision() {
	at, fault, mishap := m.random.IntN(25), pick(m, modelFaults...), pick(m, "nothing", "fault", "faults", "crash", "admin")
	m.note("step, with %s at call %d", mishap, at)
	calls := 0
	m.cloud.Intercept(func(string) *emulator.Fault {
		switch calls++; {
		case calls <= at || mishap == "nothing" || (calls > at+1 && mishap != "faults"):
			return nil
		case mishap == "admin":
			m.administer()
			return nil
		case mishap == "crash":
			m.stop()
		}
		return fault
	})
	m.step()
	if m.cloud.Intercept(nil); m.ctx.Err() != nil {
		m.restart()
	}
	m.checkNothingDoubled()
	time.Sleep(pick(m, 0, time.Second, time.Minute))
}

// checkNothingDoubled fails if two subnets have the same addresses. Names cannot repeat, so settle counts the rest.
func (m *model) checkNothingDoubled() {
	m.cloud.With(func(state *emulator.State) {
		var ranges []netip.Prefix
		for name, subnet := range state.Subnets {
			cidr := netip.MustParsePrefix(subnet.GetIpCidrRange())
			require.False(m, slices.ContainsFunc(ranges, cidr.Overlaps), "subnet %s has addresses that another has", name)
			ranges = append(ranges, cidr)
		}
	})
}

// settle lets the faults end, and checks what has come of it all.
func (m *model) settle() {
	m.note("settle")
	quiet := func() string {
		m.sweep()
		for _, pool := range m.allPools() {
			state := pool.State()
			if isIdle := state.Reason == v1alpha1.StateWaitingForPods && !pool.IsDemanded(); !pool.DeletionTimestamp.IsZero() || (state.Reason != v1alpha1.StateReady && !isIdle && !pool.IsBlocked()) {
				m.followAdvice(&pool)
				return pool.Name + " is " + m.state(&pool)
			}
		}
		return ""
	}
	m.until(quiet)
	m.until(quiet)
	m.checkNothingDoubled()
	m.checkPods()

	inventory := m.inventory()
	for _, name := range modelNames {
		pool, own := m.newPool(name, ""), list.Filter(inventory, func(item string) bool { return isOfPool(item, name) })
		switch exists := m.refresh(pool); {
		case !exists && !m.retained[name]:
			require.Empty(m, own, "%s left orphans under Delete", name)
		case exists && pool.IsReady() && !m.retained[name]:
			require.Equal(m, m.planned(pool), own, "%s has more or less than its plan", name)
		case exists && pool.IsReady():
			require.Subset(m, own, m.planned(pool))
		}
	}

	// Whatever has happened, deleting every pool and every orphan leaves nothing, and no pod gated.
	for _, pool := range m.allPools() {
		m.edit(&pool, "deletionPolicy: Delete")
		m.step()
		m.delete(&pool)
	}
	orphans, _, err := FindOrphans(m.ctx, m.kube, m.pools.cloud)
	require.NoError(m, err)
	require.Len(m, orphans, len(m.inventory()))
	for _, name := range list.Unique(list.Map(orphans, func(o Orphan) string { return o.Pool })) {
		require.True(m, m.retained[name], name)
		require.NoError(m, DeleteOrphans(m.ctx, m.kube, m.pools.cloud, name, func(string) {}))
	}
	require.Empty(m, m.inventory())
	m.checkPods()
}

// followAdvice does what a state that waits for an admin tells them to.
func (m *model) followAdvice(pool *v1alpha1.GPUPool) {
	switch message := pool.State().Message; {
	case strings.Contains(message, "annotate the GPUPool"):
		m.annotate(pool, "retry")
	case pool.State().Reason == v1alpha1.StateNodePoolFailed:
		_ = m.pools.cloud.DeleteNodePool(m.ctx, facts.NodePoolName(pool.Name)) // If the cluster is busy, the advice stays.
	}
}

func isOfPool(item, name string) bool {
	return strings.HasSuffix(item, "gpudirect-"+name) || strings.Contains(item, "-fef3c8-"+name+"-") || strings.Contains(item, " "+name+"-")
}

// checkPods fails if a pod waits for what will never come without having been told, or a job is split.
func (m *model) checkPods() {
	wiringOfJob := map[string]string{}
	for _, pod := range listOf(m.world, &corev1.PodList{}).Items {
		job, name := pod.OwnerReferences[0].Name, facts.Recorded(pod.Annotations, "pool")
		if facts.IsGated(&pod) {
			pool := m.newPool(name, "")
			require.True(m, m.refresh(pool) && pool.IsBlocked(), "pod %s is gated, and its pool is %s", pod.Name, m.state(pool))
			require.NotEmpty(m, m.events.with("Job/"+job+" Warning PoolBlocked"))
		}
		wiring := fmt.Sprint(name, pod.Annotations[facts.InterfacesAnnotation], pod.Spec.NodeSelector[corev1.LabelTopologyZone])
		if wiringOfJob[job] == "" {
			wiringOfJob[job] = wiring
		}
		assert.Equal(m, wiringOfJob[job], wiring, "job %s is split", job)
	}
}
