#!/bin/sh
# launch.sh MPIEXEC RANKS PROGRAM [ARGUMENT...]: runs ranks on this machine only, and prints the exit status.
set -eu
mpiexec=$1 ranks=$2
shift 2

# Open MPI: shared memory and the loopback interface only, and more ranks than cores if need be.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

# Open MPI does not run as root, which is who a container's tests run as.
as_user=
if [ "$(id -u)" = 0 ]; then
    as_user="setpriv --reuid=65534 --regid=65534 --clear-groups env HOME=/nonexistent"
    if ! $as_user test -x "$1" -a -x "$mpiexec"; then
        echo "skipped: MPI does not run as root, and an ordinary user cannot reach $1 or $mpiexec"
        exit 77
    fi
fi

status=0
$as_user "$mpiexec" -n "$ranks" "$@" 2>&1 || status=$?
echo "exit status $status"
exit $status
