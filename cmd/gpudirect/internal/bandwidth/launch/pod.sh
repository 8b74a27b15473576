# Both pods of a pair run this. The second serves SSH, and the first starts the ranks of both with Open MPI.
# It comes in as the container's command, in which Kubernetes would turn two dollar signs into one.
set -euo pipefail
: "${JOB_COMPLETION_INDEX:?}" "${TEST_KEY:?}" "${TEST_PEER:?}" "${TEST_GPUS:?}" "${TEST_PROGRAM:?}" "${TEST_CPUS=}"
# As process 1, bash would ignore the signal.
trap 'exit 143' TERM

TEST_DIR=$(mktemp -d)
export TEST_DIR
cd "$TEST_DIR"
# The run's one key identifies both ends.
install -m 600 "$TEST_KEY" key
public=$(ssh-keygen -y -f key)
# TCPXO opens a great many files.
ulimit -n 1048576 2>/dev/null || ulimit -n hard
PATH=$PATH:/usr/local/nvidia/bin nvidia-smi --query-gpu=uuid,memory.total --format=csv,noheader 2>/dev/null || true

serve() {
	# Ranks get the variables of their own pod, and none of the other's, so that each pod's wiring is tested.
	export -p >enter
	echo 'exec bash -c "$SSH_ORIGINAL_COMMAND"' >>enter
	echo "$public" >authorized_keys
	mkdir -p /run/sshd
	"$(PATH=$PATH:/usr/sbin command -v sshd || echo sshd)" -D -e -f /dev/null -p 222 -h "$TEST_DIR/key" \
		-o PidFile=none -o StrictModes=no -o AuthenticationMethods=publickey -o "AuthorizedKeysFile=$TEST_DIR/authorized_keys" \
		-o DisableForwarding=yes -o "ForceCommand=bash $TEST_DIR/enter" &
	until [ -e finished ]; do
		kill -0 $!
		sleep 0.5
	done
}

launch() {
	echo "peer $public" >known_hosts
	printf '%s\n' "Port 222" "IdentityFile $TEST_DIR/key" "IdentitiesOnly yes" "HostKeyAlias peer" "UserKnownHostsFile $TEST_DIR/known_hosts" \
		"StrictHostKeyChecking yes" "BatchMode yes" "ConnectTimeout 5" "LogLevel ERROR" >ssh_config
	local said="" problem
	# The other node may take long to come, so only a refusal or the run's own deadline ends this.
	until problem=$(ssh -F ssh_config "$TEST_PEER" true 2>&1); do
		[ "$problem" = "$said" ] || echo "Waiting for the other pod: $problem"
		said=$problem
		case $problem in *"Permission denied"* | *"verification failed"*) exit 1 ;; esac
		sleep 1
	done
	trap 'ssh -F ssh_config "$TEST_PEER" "touch \$TEST_DIR/finished" >/dev/null 2>&1 || true' EXIT
	echo "Starting the ranks"
	# Over plain TCP, this sweep would still end well within the time limit.
	mpirun --allow-run-as-root --timeout 300 --bind-to none \
		-np $((2 * TEST_GPUS)) --host "localhost:$TEST_GPUS,$TEST_PEER:$TEST_GPUS" \
		--mca plm_rsh_agent "ssh -F $TEST_DIR/ssh_config" --mca orte_keep_fqdn_hostnames 1 \
		--mca btl tcp,self --mca btl_tcp_if_include eth0 --mca oob_tcp_if_include eth0 \
		${TEST_CPUS:+taskset -c "$TEST_CPUS"} "$TEST_PROGRAM" -b 1M -e 8G -f 2 -g 1 -w 5 --iters 20 -c 1 2>&1 &
	wait $!
}

if [ "$JOB_COMPLETION_INDEX" = 0 ]; then launch; else serve; fi
