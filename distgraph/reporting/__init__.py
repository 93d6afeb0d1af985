"""What users see: progress, summaries and the HTML report."""
