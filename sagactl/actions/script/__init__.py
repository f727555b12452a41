"""Works out whether a script that failed may have changed anything."""
