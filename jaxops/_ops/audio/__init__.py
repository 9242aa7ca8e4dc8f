"""Windows, mel scales and the other helpers of audio features."""
