//! What the hook and the MCP gateway decide. Both serve a host, such as a coding agent, that starts and ends them.

pub mod hook;
pub mod kept;
pub mod pins;
