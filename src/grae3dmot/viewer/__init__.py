"""Pictures of tracks: a scene as a GIF, an MP4 or a Rerun recording, and a diagnosis as a page."""
