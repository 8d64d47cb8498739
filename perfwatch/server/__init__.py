"""The HTTP service: the API and the dashboard. Thin; the work is in the layers below."""
