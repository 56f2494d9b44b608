from .extra import require_extra as require_extra
