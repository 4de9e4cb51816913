"""From evidence to measurements: functions of arrays. Nothing is judged here."""
