"""Starts one Ray node on loopback, prints the cluster's address, and lives until its input closes.

Usage: python ray_node.py FOLDER [ADDRESS OF THE HEAD]
"""

import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

# `ray start` runs this server even without the dashboard, and it asks the clouds' metadata addresses where it
# is, even without usage statistics.
Node.start_api_server = lambda *args, **kwargs: None

folder, head = sys.argv[1], sys.argv[2:]
quick_to_notice = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}
parameters = RayParams(
    node_ip_address="127.0.0.1",
    gcs_address=head[0] if head else None,
    num_cpus=1,
    # Only a number to Ray: no device is touched.
    num_gpus=0 if head else 1,
    object_store_memory=80 * 2**20,
    temp_dir=folder,
    include_dashboard=False,
    include_log_monitor=False,
    no_monitor=True,
    dashboard_agent_listen_port=0,
    _system_config=None if head else quick_to_notice,
)
node = Node(parameters, head=not head)
print(node.gcs_address, flush=True)
sys.stdin.read()
