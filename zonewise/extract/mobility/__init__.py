"""From taxi records to what each block sees of them: trips, words and daily rhythms."""
