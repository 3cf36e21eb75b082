"""`make test-node`: start three real nodes and run the tests on them, or on the cluster that the options name."""

import os
import sys

from tests.node import options
from tests.node.harness import isolation, launch
from tests.support import sharing


def main(arguments):
    if options.names_a_cluster(arguments):
        os.execv(sys.executable, options.command_line(arguments))
    sharing.share_the_cores()
    isolation.exit_with(launch.on_a_new_node, options.command_line(arguments))


if __name__ == "__main__":
    main(sys.argv[1:])
