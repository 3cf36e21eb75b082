"""`unstuck free`: choosing among the volumes that are set aside, and having their provisioners delete them."""
