from unstuck.cli.steering import command_line
from unstuck.cli.steering.giving import Order

command = command_line.command(
    Order.CANCEL, "Give a change up, leave each replica whole, and say what could not be undone."
)
