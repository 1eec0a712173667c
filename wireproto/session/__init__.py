"""Who may send what when, limits, deadlines and the lobby. It is handed its transports and its clock."""
