"""Settings of this process, which take effect where the system has them."""

from revl.host.platform import system

adopt_orphans = system.adopt_orphans
set_process_name = system.set_process_name
