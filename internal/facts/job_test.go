package facts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestWhichPodsAreOneJob(t *testing.T) {
	job := func(kind, uid, podLabels string) Job {
		set, err := labels.ConvertSelectorToLabelsMap(podLabels)
		require.NoError(t, err)
		j := JobOf(&metav1.ObjectMeta{Labels: set, OwnerReferences: []metav1.OwnerReference{{Kind: kind, UID: types.UID(uid), Controller: new(true), BlockOwnerDeletion: new(true)}}})
		assert.Nil(t, j.Owner.BlockOwnerDeletion)
		assert.Empty(t, validation.IsDNS1123Subdomain(j.ObjectName()))
		return j
	}
	const (
		jobSet = jobSetNameLabel + "=a," + jobSetUIDLabel + "=u1," + jobSetAttemptLabel + "="
		lws    = LeaderWorkerSetLabel + "=a," + groupRevisionLabel + "=r1,"
		mpi    = "training.kubeflow.org/job-name=a"
	)
	leader := job("StatefulSet", "leaders", lws+podIndexLabel+"=3,"+revisionLabel+"=x")
	for name, c := range map[string]struct {
		a, b                 Job
		sameJob, sameAttempt bool
	}{
		"two Jobs":                {job("Job", "1", ""), job("Job", "2", ""), false, true},
		"a JobSet's Jobs":         {job("Job", "1", jobSet+"0"), job("Job", "2", jobSet+"0"), true, true},
		"a JobSet's attempts":     {job("Job", "1", jobSet+"0"), job("Job", "2", jobSet+"1"), true, false},
		"a JobSet's namesake":     {job("Job", "1", jobSet+"0"), job("Job", "2", jobSet+"0,"+jobSetUIDLabel+"=u2"), false, true},
		"a leader and its worker": {leader, job("StatefulSet", "workers", lws+groupIndexLabel+"=3,"+podIndexLabel+"=1,"+revisionLabel+"=y"), true, true},
		"two leaders":             {leader, job("StatefulSet", "leaders", lws+podIndexLabel+"=4"), false, true},
		"an MPIJob's launcher":    {job("Job", "1", mpi), job("MPIJob", "2", mpi), true, true},
		"a StatefulSet's rollout": {job("StatefulSet", "1", revisionLabel+"=x"), job("StatefulSet", "1", revisionLabel+"=y"), true, false},
	} {
		assert.Equal(t, c.sameJob, c.a.ObjectName() == c.b.ObjectName(), name)
		assert.Equal(t, c.sameAttempt, c.a.Attempt == c.b.Attempt, name)
	}
	assert.Equal(t, "JobSet", job("Job", "1", jobSet+"0").Owner.Kind)
	assert.Empty(t, job("ReplicaSet", "1", "").Key)
}
