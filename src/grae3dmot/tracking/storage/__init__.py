"""The files of weights and of saved trackers, and their migrations."""
