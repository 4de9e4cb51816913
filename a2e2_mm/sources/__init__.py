"""The paper's four quantities (section 3.3), one file for each source of confusion."""
