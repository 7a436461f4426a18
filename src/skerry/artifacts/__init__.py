"""Trees of files by content: snapshots on the client, packs on the server, copies at sites."""
