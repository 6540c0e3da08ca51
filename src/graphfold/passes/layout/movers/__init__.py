"""How each kind of op runs in another layout, and what that costs."""
