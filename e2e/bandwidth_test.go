package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/internal/list"
)

// fabricTest has a namespace and a node pool to itself, and both have one name.
type fabricTest struct {
	gkeSandbox
	t    *testing.T
	name string
}

func TestBandwidth(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient, Networks: slices.Concat(vpcs, rdmas)})
	require.NoError(t, s.InstallCRDs(t.Context(), "kueue.x-k8s.io_resourceflavors", "kueue.x-k8s.io_clusterqueues", "kueue.x-k8s.io_localqueues"))
	kubectl(t, s.Sandbox, example(t, "checker-role.yaml"), "create", "-f", "-")
	// GKE may turn away a pod whose Networks are not built, which must not stop a test from building them.
	s.Sim.SetWarden(sim.DenyUnlessReady)
	require.NoError(t, s.InstallCRD(t.Context(), sandbox.ClassCRD))
	for name, test := range map[string]func(fabricTest){
		"one of eight nodes is slow":               oneSlowNode,
		"two are slow":                             twoSlowNodes,
		"an odd number, with others left out":      oddNumberOfNodes,
		"sockets fail at a high figure":            socketsFail,
		"each fault is named":                      eachFault,
		"each stack":                               eachStack,
		"a pool grows only with consent":           growthNeedsConsent,
		"explain reads a job's logs":               explainReadsLogs,
		"a class, with no nodes and with some":     byClass,
		"a queue":                                  throughAQueue,
		"nothing is left after a timeout":          timeoutCleansUp,
		"nothing is left after Ctrl-C":             interruptCleansUp,
		"a run that is killed in a queue expires":  killedRunExpires,
		"what cannot be tested is refused at once": refusals,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(fabricTest{s, t, newNamespace(t, s.Sandbox, "")})
		})
	}
}

// addNodes adds one for each fault, of which most are "". Their names are the test's, a dash and a letter.
func (f fabricTest) addNodes(machine string, faults ...string) (nodes []*corev1.Node) {
	networks := map[string][]string{"a3-highgpu-8g": vpcs[:4], "a3-megagpu-8g": vpcs, "a3-ultragpu-8g": rdmas, "a4x-highgpu-4g": rdmas[:4]}[machine]
	for i, fault := range faults {
		node := sim.GKENode(fmt.Sprintf("%s-%c", f.name, 'a'+i), machine, f.name, networks...)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, sim.FaultAnnotation, fault)
		nodes = append(nodes, node)
	}
	require.NoError(f.t, sim.AddNodes(f.t.Context(), f.Client, nodes...))
	return nodes
}

type bandwidthRun struct {
	cmd            *exec.Cmd
	stdout, stderr strings.Builder
}

func (f fabricTest) start(args ...string) *bandwidthRun {
	r := &bandwidthRun{cmd: f.Command(f.t.Context(), "gpudirect", append([]string{"bandwidth", "-n", f.name}, args...)...)}
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	require.NoError(f.t, r.cmd.Start())
	return r
}

// finish holds every run to its exit status, and to leaving nothing behind.
func (f fabricTest) finish(r *bandwidthRun, exit int) (stdout, stderr string) {
	f.t.Helper()
	_ = r.cmd.Wait()
	require.Equal(f.t, exit, r.cmd.ProcessState.ExitCode(), "%s%s", &r.stderr, &r.stdout)
	require.NoError(f.t, f.isEmpty(f.t.Context()))
	return r.stdout.String(), r.stderr.String()
}

func (f fabricTest) run(exit int, args ...string) (stdout, stderr string) {
	f.t.Helper()
	return f.finish(f.start(args...), exit)
}

func (f fabricTest) isEmpty(ctx context.Context) error {
	for _, objects := range []client.ObjectList{&batchv1.JobList{}, &corev1.PodList{}, &corev1.ServiceList{}, &corev1.SecretList{}} {
		if err := f.Client.List(ctx, objects, client.InNamespace(f.name)); err != nil || meta.LenList(objects) > 0 {
			return errors.Join(err, fmt.Errorf("a %T has %d left", objects, meta.LenList(objects)))
		}
	}
	return nil
}

type testedNode struct{ Name, Status string }

type bandwidthResult struct {
	Plan struct {
		Skipped []struct{ Node, Reason string }
	}
	Pairs []struct {
		Round, Floor               int
		Machine, Status, Transport string
		BusBandwidth               float64
		Findings                   []struct{ Code, Cause string }
	}
	Nodes []testedNode
}

func (f fabricTest) measure(exit int, args ...string) (r bandwidthResult) {
	f.t.Helper()
	out, _ := f.run(exit, append(args, "-o", "json")...)
	require.NoError(f.t, json.Unmarshal([]byte(out), &r))
	return r
}

// letters returns those of the nodes with a status.
func (r bandwidthResult) letters(status string) string {
	return strings.Join(list.Map(list.Filter(r.Nodes, func(n testedNode) bool { return n.Status == status }), func(n testedNode) string { return n.Name[len(n.Name)-1:] }), "")
}

func (f fabricTest) nodeLabels() (values []string) {
	var nodes corev1.NodeList
	require.NoError(f.t, f.Client.List(f.t.Context(), &nodes, client.MatchingLabels{"cloud.google.com/gke-nodepool": f.name}))
	return list.Map(nodes.Items, func(n corev1.Node) string { return n.Labels[v1alpha1.BandwidthLabel] })
}

func oneSlowNode(f fabricTest) {
	f.addNodes("a3-megagpu-8g", "", "", "", sim.FaultSlow, "", "", "", "")
	out, progress := f.run(1, "--all", "--pool", f.name)
	assert.Contains(f.t, out, "7 of 8 nodes passed; at fault: "+f.name+"-d\n")
	assert.Contains(f.t, progress, "Round 1: 4 pairs")
	assert.Contains(f.t, progress, "Round 2: 2 pairs")
	assert.NotContains(f.t, progress, "Round 3")
	assert.Equal(f.t, make([]string, 8), f.nodeLabels())
}

func twoSlowNodes(f fabricTest) {
	f.addNodes("a3-megagpu-8g", sim.FaultSlow, "", "", "", "", sim.FaultSlow, "", "")
	r := f.measure(1, "--all", "--pool", f.name, "--label")
	assert.Equal(f.t, "af", r.letters("failed"))
	assert.Equal(f.t, 2, r.Pairs[len(r.Pairs)-1].Round)
	assert.Equal(f.t, strings.Fields("failed passed passed passed passed failed passed passed"), f.nodeLabels())
}

func oddNumberOfNodes(f fabricTest) {
	nodes := f.addNodes("a3-megagpu-8g", "", "", sim.FaultSlow, "", "", "", "", "")
	busy := newPod(newNamespace(f.t, f.Sandbox, ""), 1)
	busy.Spec.NodeName, busy.Spec.RestartPolicy = nodes[5].Name, corev1.RestartPolicyAlways
	require.NoError(f.t, f.Client.Create(f.t.Context(), busy))
	kubectl(f.t, f.Sandbox, "", "cordon", nodes[6].Name)
	kubectl(f.t, f.Sandbox, "", "taint", "node", nodes[7].Name, "team=other:NoSchedule")

	r := f.measure(1, "--all", "--pool", f.name)
	assert.Equal(f.t, "c", r.letters("failed"))
	assert.Equal(f.t, "abde", r.letters("passed"))
	assert.Regexp(f.t, "-f in use by "+busy.Namespace+".*-g cordoned.*-h has the taint team=other", fmt.Sprint(r.Plan.Skipped))

	out, _ := f.run(0, "--dry-run", "--nodes", nodes[6].Name+","+nodes[7].Name, "--tolerate", "team,"+corev1.TaintNodeUnschedulable)
	assert.Contains(f.t, out, nodes[6].Name+", "+nodes[7].Name)
}

func socketsFail(f fabricTest) {
	f.addNodes("a3-megagpu-8g", sim.FaultSockets, "")
	r := f.measure(1, "--pool", f.name, "--label")
	assert.Greater(f.t, r.Pairs[0].BusBandwidth, float64(r.Pairs[0].Floor))
	assert.Equal(f.t, "WrongTransport", r.Pairs[0].Findings[0].Code)
	assert.Equal(f.t, make([]string, 2), f.nodeLabels(), "one pair blames neither node")
}

func eachFault(f fabricTest) {
	f.addNodes("a3-megagpu-8g", sim.FaultWrong, sim.FaultWrong, sim.FaultCrash, sim.FaultCrash, sim.FaultDaemon, sim.FaultDaemon, sim.FaultSlow, sim.FaultSlow)
	out, _ := f.run(1, "--all", "--pool", f.name)
	assert.Regexp(f.t, `(?s)✗ WrongResults\n.*✗ LinkFault\n.*✗ DaemonFailed\n.*✗ BelowFloor\n.*0 of 8 nodes passed; undecided.*\[NoNodeNamed\].*the TCPXO daemon sees no GPU`, out)
}

func eachStack(f fabricTest) {
	for machine, transport := range map[string]string{"a3-highgpu-8g": "GPUDirectTCPX_v7", "a4x-highgpu-4g": "gIB"} {
		f.t.Run(machine, func(t *testing.T) {
			t.Parallel()
			f := fabricTest{f.gkeSandbox, t, newNamespace(t, f.Sandbox, "")}
			f.addNodes(machine, "", "")
			r := f.measure(0, "--machine-type", machine, "--pool", f.name, "--kubeconfig", f.engineer())
			assert.Equal(t, transport, r.Pairs[0].Transport)
			assert.Equal(t, "ab", r.letters("passed"))
		})
	}
}

// engineer returns the kubeconfig of a user who has the roles that the docs ask for, and no more.
func (f fabricTest) engineer() string {
	kubectl(f.t, f.Sandbox, "", "create", "clusterrolebinding", f.name, "--clusterrole=gpudirect-check", "--user="+f.name)
	kubectl(f.t, f.Sandbox, "", "create", "rolebinding", "edit", "-n", f.name, "--clusterrole=edit", "--user="+f.name)
	return impersonating(f.t, f.Sandbox, f.name)
}

func growthNeedsConsent(f fabricTest) {
	pool := f.createPool(f.t, "lazy", "")
	f.awaitState(f.t, pool, "WaitingForPods")
	out, _ := f.run(0, "--pool", "lazy", "--dry-run")
	assert.Contains(f.t, out, "up to 2 new ones")
	_, stderr := f.run(2, "--pool", "lazy")
	assert.Contains(f.t, stderr, "pass --yes")
	require.NoError(f.t, f.Client.Get(f.t.Context(), client.ObjectKeyFromObject(pool), pool))
	require.False(f.t, pool.IsDemanded())

	path := filepath.Join(f.t.TempDir(), "report.md")
	out, _ = f.run(0, "--pool", "lazy", "--yes", "--report", path)
	assert.Contains(f.t, out, "floor 150 ╯")
	page, err := os.ReadFile(path)
	require.NoError(f.t, err)
	for _, claim := range []string{"it wires the pods", "was given", "into resources", "for a wired pod", "lets the pod end", "that we set", "Google's floor"} {
		assert.Contains(f.t, string(page), claim+" | Confirmed |")
	}
	assert.Contains(f.t, string(page), "not Ready yet | **Refuted** |")
	assert.Contains(f.t, string(page), "nvidia-smi | Not tested |")
}

// queued starts a run in a queue, and returns its Job. No Kueue runs, so the Job waits until the test admits it.
func (f fabricTest) queued(args ...string) (*bandwidthRun, *batchv1.Job) {
	kubectl(f.t, f.Sandbox, flavorFor(f.name, "")+queueFor(f.name, []string{"nvidia.com/gpu"}, f.name), "create", "-f", "-")
	r := f.start(append(args, "--pool", f.name, "--queue", "q", "--yes")...)
	var jobs batchv1.JobList
	await(f.t, "the queued Job", func(ctx context.Context) error {
		if err := f.Client.List(ctx, &jobs, client.InNamespace(f.name), client.MatchingLabels{"kueue.x-k8s.io/queue-name": "q"}); err != nil || len(jobs.Items) == 1 {
			return err
		}
		return errors.New("there is none")
	})
	require.True(f.t, *jobs.Items[0].Spec.Suspend)
	return r, &jobs.Items[0]
}

func (f fabricTest) patch(object client.Object, patch string) {
	require.NoError(f.t, f.Client.Patch(f.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func throughAQueue(f fabricTest) {
	f.addNodes("a3-ultragpu-8g", "", "")
	r, job := f.queued()
	template := job.Spec.Template
	assert.Equal(f.t, "nvidia-h200-141gb", template.Spec.NodeSelector["cloud.google.com/gke-accelerator"], "Kueue chooses the flavor by this")
	assert.Equal(f.t, []string{v1alpha1.ExtraLibraryPathAnnotation, v1alpha1.InjectKey, v1alpha1.MachineTypeAnnotation}, list.SortedKeys(template.Annotations))
	assert.Empty(f.t, template.Spec.Tolerations, "the wiring is the webhook's to add")
	f.patch(job, `{"spec": {"suspend": false, "template": {"metadata": {"labels": {"kueue.x-k8s.io/podset": "main"}}}}}`)
	out, _ := f.finish(r, 0)
	assert.Regexp(f.t, `Transport: +gIB`, out)
}

func timeoutCleansUp(f fabricTest) {
	f.addNodes("a3-megagpu-8g", sim.FaultHang, "")
	r := f.measure(2, "--pool", f.name, "--timeout", "3s")
	assert.Contains(f.t, fmt.Sprint(r.Pairs[0].Findings), "TestNotRun the test did not finish: after 3s it was still ")
}

func interruptCleansUp(f fabricTest) {
	f.addNodes("a3-megagpu-8g", sim.FaultHang, "")
	path := filepath.Join(f.t.TempDir(), "report.md")
	r := f.start("--pool", f.name, "--report", path)
	await(f.t, "the pods", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := f.Client.List(ctx, &pods, client.InNamespace(f.name), client.MatchingFields{"status.phase": "Running"}); err != nil || len(pods.Items) == 2 {
			return err
		}
		return errors.New("they are not running")
	})
	var secrets corev1.SecretList
	require.NoError(f.t, f.Client.List(f.t.Context(), &secrets, client.InNamespace(f.name)))
	keyLine := strings.Split(string(secrets.Items[0].Data["key"]), "\n")[1]
	assert.NotContains(f.t, kubectl(f.t, f.Sandbox, "", "get", "jobs,pods", "-n", f.name, "-o", "yaml"), keyLine)

	require.NoError(f.t, r.cmd.Process.Signal(os.Interrupt))
	stdout, stderr := f.finish(r, 2)
	page, err := os.ReadFile(path)
	require.NoError(f.t, err)
	assert.Contains(f.t, string(page), "The run stopped early:** interrupt")
	assert.NotContains(f.t, stdout+stderr+string(page), keyLine)
}

func killedRunExpires(f fabricTest) {
	f.addNodes("a3-megagpu-8g", "", "")
	r, job := f.queued("--timeout", "10m")
	require.NoError(f.t, r.cmd.Process.Kill())
	_ = r.cmd.Wait()
	timer := &batchv1.Job{}
	require.NoError(f.t, f.Client.Get(f.t.Context(), client.ObjectKey{Namespace: f.name, Name: job.OwnerReferences[0].Name}, timer))
	require.EqualValues(f.t, 11*60, *timer.Spec.ActiveDeadlineSeconds)
	// This stands for those eleven minutes. All else is Kubernetes' own doing.
	f.patch(timer, `{"spec": {"activeDeadlineSeconds": 1}}`)
	await(f.t, "the run to expire", f.isEmpty)
}

func refusals(f fabricTest) {
	nodes := f.addNodes("a3-megagpu-8g", "", "")
	for want, args := range map[string][]string{
		"did you mean":              {"--nodes", nodes[0].Name + "x"},
		"no GPUPool and no node's":  {"--pool", "absent"},
		"queue absent cannot admit": {"--pool", f.name, "--queue", "absent"},
		"is admitted unwired":       {"--pool", f.name, "-n", "kube-system"},
		"no such file or directory": {"--pool", f.name, "--report", "/absent/report.md"},
		"no two GPUDirect nodes":    {"--all", "--machine-type", "a4"},
	} {
		_, stderr := f.run(2, args...)
		assert.Contains(f.t, stderr, want)
	}
}

func byClass(f fabricTest) {
	kubectl(f.t, f.Sandbox, `{apiVersion: cloud.google.com/v1, kind: ComputeClass, metadata: {name: gb200}, spec: {priorities: [{machineType: a4x-highgpu-4g}]}}`, "create", "-f", "-")
	// The webhook takes a moment to see the class.
	await(f.t, "a plan for the class's machine", func(ctx context.Context) error {
		out, err := f.Command(ctx, "gpudirect", "bandwidth", "-n", f.name, "--class", "gb200", "--dry-run").CombinedOutput()
		if !strings.Contains(string(out), "a4x-highgpu-4g; each pod takes all 4 GPUs") || !strings.Contains(string(out), "diagnostic-arm64") {
			return errors.Join(err, errors.New(string(out)))
		}
		return err
	})
	node := func(letter string) *corev1.Node {
		return sim.InClass(sim.GKENode(f.name+letter, "a4x-highgpu-4g", f.name, rdmas[:4]...), "gb200")
	}
	require.NoError(f.t, sim.AddNodes(f.t.Context(), f.Client, node("-a"), node("-b")))
	assert.Equal(f.t, "ab", f.measure(0, "--class", "gb200").letters("passed"))
}

func explainReadsLogs(f fabricTest) {
	f.addNodes("a3-megagpu-8g", "", "")
	pod := newPod(f.name, 8, v1alpha1.InjectKey, "tcpxo",
		sim.LogAnnotation+"main", "step 1\nw:1:2 [0] NCCL INFO Using network Socket\n",
		sim.LogAnnotation+"tcpxo-daemon", "E0102 fastrak_gpumem_manager.cc:1] Incorrect number of fabric NICs detected: 7.\n")
	pod.Spec.NodeSelector = map[string]string{"cloud.google.com/gke-nodepool": f.name}
	require.NoError(f.t, f.Client.Create(f.t.Context(), jobOf("train", pod, 2)))
	awaitJob(f.t, f.Sandbox, f.name, "train")

	out, stderr, err := runProgram(f.t, f.Sandbox, "", "gpudirect", "explain", "job/train", "-n", f.name)
	require.NoError(f.t, err, stderr)
	assert.NotContains(f.t, out, "Socket")
	out, _, err = runProgram(f.t, f.Sandbox, "", "gpudirect", "explain", "job/train", "-n", f.name, "--logs")
	assert.EqualError(f.t, err, "exit status 1")
	assert.Contains(f.t, out, "Read the logs of 2 of 2 pods that started. NCCL used Socket.")
	assert.Regexp(f.t, "✗ DaemonFailed: in `kubectl logs train-\\S+ -c tcpxo-daemon`, the TCPXO daemon does not see every GPU NIC.*\n.*\n  in pod train-\\S+, pod train-", out)
	assert.Equal(f.t, 1, strings.Count(out, "used plain TCP (Socket), and not FasTrak"), out)
}
