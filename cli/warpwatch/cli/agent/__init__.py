"""The MCP server for coding agents. Only this package imports the MCP SDK, which is an extra."""
