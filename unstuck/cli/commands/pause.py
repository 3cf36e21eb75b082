from unstuck.cli.steering import command_line
from unstuck.cli.steering.giving import Order

command = command_line.command(
    Order.PAUSE,
    "Hold a change where it is. A replica that a move has stopped runs again, and what has been copied is kept.",
)
