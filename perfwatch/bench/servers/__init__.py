"""Model servers: how one is started, the load that it is sent, and what its replies come to."""
