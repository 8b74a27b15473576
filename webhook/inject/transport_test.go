package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatDefeatsThePluginIsNamedAndNeverBrokenByOurPin(t *testing.T) {
	const mega, ultra = "~/machine-type: a3-mega", "~/machine-type: a3-ultra"
	variable := func(name, value string) string { return "env: [{name: " + name + ", value: '" + value + "'}]" }
	for name, c := range map[string]struct {
		annotations, main string
		// says is empty where there is nothing to say, and pin is the NCCL_NET that the container ends with.
		says, pin string
	}{
		"sockets":                     {mega, variable("NCCL_NET", "Socket"), "NCCL_NET=Socket, which turns GPUDirect off", "Socket"},
		"sockets, with no pin":        {mega + ", ~/release: v1.0.11", variable("NCCL_NET", "Socket"), "turns GPUDirect off", "Socket"},
		"sockets in a script":         {mega, "args: [export NCCL_NET='Socket'; run]", "turns GPUDirect off", "FasTrak"},
		"a comment in a script":       {mega, `args: ["# NCCL_NET=Socket\nNCCL_NET=$X run"]`, "", "FasTrak"},
		"a comment after a command":   {mega, "args: ['run # NCCL_NET_PLUGIN=none']", "", "FasTrak"},
		"a setting that is undone":    {mega, variable("NCCL_NET_PLUGIN", "none") + ", args: [unset NCCL_NET_PLUGIN; run]", "", "FasTrak"},
		"a script's default":          {mega, "args: ['export NCCL_NET_PLUGIN=${NCCL_NET_PLUGIN:-none}']", "NCCL_NET_PLUGIN", ""},
		"a reference":                 {mega, variable("NET", "Socket") + ", args: [NCCL_NET=$(NET) run]", "NCCL_NET=Socket", "FasTrak"},
		"HPC-X's in a script":         {mega, "args: ['export LD_LIBRARY_PATH=/hpcx/nccl_rdma_sharp_plugin/lib:$LD_LIBRARY_PATH']", "sharp_plugin", ""},
		"HPC-X's last in a script":    {mega, "args: ['export LD_LIBRARY_PATH=${LD_LIBRARY_PATH}:/hpcx/nccl_rdma_sharp_plugin/lib']", "", "FasTrak"},
		"a path that is replaced":     {mega, "args: ['export LD_LIBRARY_PATH=/opt/lib; run']", "takes /usr/local/nvidia/lib64 off LD_LIBRARY_PATH", "FasTrak"},
		"a path that is unset":        {ultra, "args: ['source venv/activate; unset LD_LIBRARY_PATH; run']", "off LD_LIBRARY_PATH", "gIB"},
		"replaced, then passed on":    {mega, "args: ['export LD_LIBRARY_PATH=/opt/lib; mpirun -x LD_LIBRARY_PATH run']", "off LD_LIBRARY_PATH", "FasTrak"},
		"replaced with the plugin's":  {mega, "args: ['export LD_LIBRARY_PATH=/opt/lib:/usr/local/nvidia/lib64/; run']", "", "FasTrak"},
		"replaced by a variable":      {mega, "args: ['export LD_LIBRARY_PATH=$PLUGIN; run']", "", "FasTrak"},
		"replaced, then a profile":    {mega, "args: ['export LD_LIBRARY_PATH=/opt/lib; source nccl-env-profile.sh; run']", "", "FasTrak"},
		"replaced, without the pod's": {ultra + ", ~/plugin: deliver", "args: ['LD_LIBRARY_PATH=/usr/local/nvidia/lib64 run']", "off LD_LIBRARY_PATH", "gIB"},
		"a setting that is printed":   {mega, `args: ['echo "try NCCL_NET=Socket" && run']`, "", "FasTrak"},
		"one that goes to a file":     {mega, `args: ['echo "NCCL_NET=Socket" >>/etc/nccl.conf; run']`, "turns GPUDirect off", "FasTrak"},
		"after an echo in $(...)":     {mega, "args: ['mpirun -np $(echo 16) -x NCCL_NET=Socket run']", "turns GPUDirect off", "FasTrak"},
		"after an echo in backticks":  {mega, "args: ['mpirun -np `echo 16` -x NCCL_NET=Socket run']", "turns GPUDirect off", "FasTrak"},
		"our own name":                {mega, variable("NCCL_NET", "fastrak"), "", "fastrak"},
		"NCCL's own IB":               {ultra, variable("NCCL_NET", "IB"), "without Google's plugin", "IB"},
		"an empty transport":          {ultra, variable("NCCL_NET", ""), "will not start", ""},
		"no plugin":                   {mega, variable("NCCL_NET_PLUGIN", "none"), "plain TCP", ""},
		"an empty plugin":             {ultra, variable("NCCL_NET_PLUGIN", ""), "NCCL_NET is not set", ""},
		"no plugin, by mpirun":        {ultra, "args: [mpirun -x NCCL_NET_PLUGIN=none run]", "NCCL_NET_PLUGIN", ""},
		"a plugin by reference":       {ultra, "env: [{name: NCCL_NET_PLUGIN, valueFrom: {}}]", "cannot be read", ""},
		"no plugin, and the pin":      {ultra + ", ~/pin-transport: 'true'", variable("NCCL_NET_PLUGIN", "none"), "will not start", "gIB"},
		"our plugin by its path":      {ultra, variable("NCCL_NET_PLUGIN", "/usr/local/gib/lib64/libnccl-net.so"), "", "gIB"},
		"no tuner":                    {ultra, variable("NCCL_TUNER_PLUGIN", "none"), "", "gIB"},
		"no RDMA":                     {ultra, variable("NCCL_IB_DISABLE", "1"), "NCCL_IB_DISABLE", "gIB"},
		"RDMA left on":                {ultra, variable("NCCL_IB_DISABLE", "0"), "", "gIB"},
		"no RDMA, where none is":      {mega, variable("NCCL_IB_DISABLE", "1"), "", "FasTrak"},
		"HPC-X's plugin first":        {mega, variable(libraryPath, "/opt/hpcx/nccl_rdma_sharp_plugin/lib"), "/opt/hpcx/nccl_rdma_sharp_plugin/lib", ""},
		"HPC-X's plugin after":        {mega, variable(libraryPath, "/usr/local/nvidia/lib64:/opt/hpcx/nccl_rdma_sharp_plugin/lib"), "", "FasTrak"},
		"HPC-X's other libraries":     {mega, variable(libraryPath, "/opt/hpcx/ompi/lib"), "", "FasTrak"},
	} {
		t.Run(name, func(t *testing.T) {
			w := given{annotations: c.annotations + ", ~/extra-library-path: ''", main: c.main}.wire(t)
			assert.Equal(t, c.pin, env(w.main())["NCCL_NET"])
			if c.says == "" {
				assert.Empty(t, w.Warnings)
			} else if assert.Len(t, w.Warnings, 1) {
				assert.Contains(t, w.Warnings[0], c.says)
			}
		})
	}
	assert.Contains(t, given{annotations: mega + ", ~/extra-library-path: /opt/aws-ofi-nccl/lib"}.wire(t).codes(), "PluginBypassed")
}
