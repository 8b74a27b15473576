package live

import (
	"errors"
	"fmt"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// Connection is a client of an API server that has answered.
type Connection struct {
	client.Client
	Discovery discovery.DiscoveryInterface
	// Core is for what Client cannot do, such as reading logs.
	Core corev1client.CoreV1Interface
	// Host and Version are the API server's.
	Host, Version string
}

// Connect reads nothing but the API server's version.
func Connect(config *rest.Config) (*Connection, error) {
	ctrllog.SetLogger(logr.Discard())
	config = rest.CopyConfig(config)
	// Above the 30 s that the API server may wait for a webhook.
	config.Timeout, config.WarningHandler = 40*time.Second, rest.NoWarnings{}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	version, err := server.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("the API server at %s does not answer: %w; try `kubectl version`", config.Host, err)
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c, err := client.New(config, client.Options{Scheme: Scheme()})
	return &Connection{c, server, core, config.Host, version.GitVersion}, err
}

// Scheme has the kinds that the commands read by type.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), networkv1.Install(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}
