//! Which sessions are the MCP gateway's. The event that opens one says so.

use crate::gate::events::SessionOpened;
use crate::gate::users::Caller;

impl SessionOpened {
    pub fn is_for_gateway(&self, owner_id: &str) -> bool {
        self.for_gateway
            .unwrap_or_else(|| self.has_gateway_form() && owner_id == Caller::built_in().id)
    }

    /// Before store format 3 no event had `forGateway`, and the gateway opened its sessions in this
    /// form.
    fn has_gateway_form(&self) -> bool {
        let Some([email]) = self.shared_with.as_deref() else {
            return false;
        };
        let agent_and_email = self
            .external_ref
            .as_deref()
            .and_then(|text| text.strip_prefix("mcp:"));
        let agent =
            agent_and_email.and_then(|text| text.strip_suffix(email.as_str())?.strip_suffix(':'));
        self.has_context
            && agent.is_some_and(|agent| self.label == Some(format!("mcp: {agent} for {email}")))
    }
}
