"""Who may use orderclock, and what they did: keys, roles, sessions and the activity."""
