"""Accuracy and speed. Each folder imports only earlier ones: metrics, report, tracking, detection, speed."""
