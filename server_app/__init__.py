"""The ServerApp: it adds what it is sent, and routes."""
