//! Links the core, whose `js` module declares every export.

use governed_tools as _;
