#include <fluxnn/internal/os/cores.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(cores_test)

using namespace test;
using fluxnn::detail::os::cpu_quota;

BOOST_AUTO_TEST_CASE(the_quota_is_the_tightest_of_a_group_and_those_above_it) {
    const TemporaryFolder root;
    BOOST_TEST(!cpu_quota(root.path()).has_value());
    root.write("proc/self/cgroup", "0::/pods/one\n");
    root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    BOOST_TEST(!cpu_quota(root.path()).has_value());
    root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    BOOST_TEST(cpu_quota(root.path()).value_or(0) == 3);
    root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
    BOOST_TEST(cpu_quota(root.path()).value_or(0) == 1);
}

BOOST_AUTO_TEST_CASE(cgroup_v1_has_files_of_its_own) {
    const TemporaryFolder root;
    root.write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    BOOST_TEST(!cpu_quota(root.path()).has_value());
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    BOOST_TEST(cpu_quota(root.path()).value_or(0) == 2);
}

BOOST_AUTO_TEST_SUITE_END()
