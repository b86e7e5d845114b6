//! A signed statement of how far a store's chain has got. One that is kept outside the database
//! shows when the database has been put back.

use serde::{Deserialize, Serialize};

use super::state::registry::Registry;
use crate::audit::Chain;
use crate::crypto::{PublicKey, SecretKey, hex};
use crate::json::from_json;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignedHead {
    /// The id of the store's first chain, which no rollover changes.
    pub store_id: String,
    /// The id of the chain that the event is in.
    pub instance_id: String,
    /// How often the store had been found restored.
    pub restores: u32,
    pub seq: u64,
    pub hash: String,
    pub public_key: String,
    pub signature: String,
}

/// What a store holds, as far as a saved head is concerned.
pub struct StoreStanding<'a> {
    pub restores: u32,
    pub last_seq: u64,
    /// The hash of the store's event with the head's seq, unless that is pruned or yet to come.
    pub hash_there: Option<&'a str>,
}

impl SignedHead {
    pub fn of(chain: &Chain, registry: &Registry, key: &SecretKey) -> Self {
        let mut head = Self {
            store_id: registry.store_id.clone(),
            instance_id: chain.instance_id.clone(),
            restores: registry.last_restore.count,
            seq: chain.tip.seq,
            hash: chain.tip.hash.clone(),
            public_key: key.public().to_hex(),
            signature: String::new(),
        };
        head.signature = hex(&key.sign(&head.signed_text()));
        head
    }

    pub fn parse(text: &str) -> Option<Self> {
        from_json(text.trim_ascii()).ok()
    }

    /// Checks the head under the key that it names. A database from before a change of key does not
    /// know that key, and is behind the head all the same.
    pub fn is_intact(&self) -> bool {
        PublicKey::from_hex(&self.public_key)
            .is_some_and(|key| key.verifies_hex(&self.signed_text(), &self.signature))
    }

    fn signed_text(&self) -> String {
        format!(
            "governed-tools chain.head:{}:{}:{}:{}:{}",
            self.store_id, self.instance_id, self.restores, self.seq, self.hash
        )
    }

    /// Orders one store's heads. A restore sets the seq back, so it counts for more.
    pub fn rank(&self) -> (u32, u64) {
        (self.restores, self.seq)
    }

    /// Whether the store has lost this head's event, and does not know it.
    pub fn is_lost_from(&self, store: &StoreStanding) -> bool {
        // A head from before a restore that the store knows of names a loss that was dealt with.
        self.restores >= store.restores
            && (self.rank() > (store.restores, store.last_seq)
                || store.hash_there.is_some_and(|hash| hash != self.hash))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_is_lost_from_a_store_that_is_behind_it_or_went_another_way() {
        let key = SecretKey::from_seed(&[7; 32]);
        let head = SignedHead {
            restores: 1,
            seq: 10,
            hash: "ours".into(),
            ..SignedHead::of(&Chain::default(), &Registry::default(), &key)
        };
        for (restores, last_seq, hash_there, is_lost) in [
            (1, 10, Some("ours"), false),
            (1, 20, Some("ours"), false),
            (1, 20, None, false),
            (1, 9, None, true),
            (1, 20, Some("other"), true),
            (0, 20, None, true),
            (2, 9, None, false),
            (2, 20, Some("other"), false),
        ] {
            let store = StoreStanding {
                restores,
                last_seq,
                hash_there,
            };
            assert_eq!(
                head.is_lost_from(&store),
                is_lost,
                "{restores} {last_seq} {hash_there:?}"
            );
        }
    }
}
