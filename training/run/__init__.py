"""Running a training job: its directory, checkpoints, reports and interruptions."""
