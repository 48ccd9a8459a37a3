"""The ClientApp: what one site does with each message."""
