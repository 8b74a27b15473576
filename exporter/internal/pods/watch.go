package pods

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Watcher keeps an Index current. While the API server is away, the index stays as it was.
type Watcher struct {
	Index
	client    *rest.RESTClient
	node      string
	reflector *cache.Reflector

	mu             sync.Mutex
	err, claimsErr error
}

// NewWatcher watches the pods of one node. It builds its own client, since a clientset links every API group.
func NewWatcher(config *rest.Config, node string) (*Watcher, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}

	w := &Watcher{client: client, node: node}
	w.claimsArrived = make(chan struct{}, 1)
	source := &cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}
	w.reflector = cache.NewReflectorWithOptions(source, &corev1.Pod{}, &w.Index, cache.ReflectorOptions{
		// The default would leave new pods unnamed for up to a minute after an outage.
		Backoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 8 * time.Second},
	})
	return w, nil
}

// Run watches until ctx is done. Failures show in Err, and not in a line for each retry.
func (w *Watcher) Run(ctx context.Context) {
	go w.followClaims(ctx)
	w.reflector.RunWithContext(klog.NewContext(ctx, logr.Discard()))
}

// Synced reports whether the pods have been listed.
func (w *Watcher) Synced() bool { return w.reflector.LastSyncResourceVersion() != "" }

// Err returns why the last request failed, or nil.
func (w *Watcher) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *Watcher) request(opts metav1.ListOptions) *rest.Request {
	opts.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", w.node).String()
	// The reflector retries, and we hear of each failure only if the request does not.
	return w.client.Get().Resource("pods").VersionedParams(&opts, metav1.ParameterCodec).MaxRetries(0)
}

func (w *Watcher) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	list, err := w.request(opts).Do(ctx).Get()
	w.recordErr(err)
	return list, err
}

func (w *Watcher) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	events, err := w.request(opts).Watch(ctx)
	switch _, streaming := events.(*watch.StreamWatcher); {
	case err == nil && !streaming:
		// client-go turns these into a watch that has ended.
		w.recordErr(errors.New("the connection timed out or was dropped"))
	case opts.SendInitialEvents != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		// The server cannot stream a listing, so the reflector will ask for one.
	default:
		w.recordErr(err)
	}
	return events, err
}

func (w *Watcher) recordErr(err error) {
	// After an expired version, the reflector lists again as a matter of course.
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
}
