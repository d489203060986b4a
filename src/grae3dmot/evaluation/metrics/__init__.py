"""The metrics that any benchmark may use, each as counts that can be added over scenes."""
