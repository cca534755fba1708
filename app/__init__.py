"""orderclock ends unpaid orders on time."""
