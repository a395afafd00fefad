"""What every report is made of, and how it is saved as JSON, CSV or an HTML page."""
