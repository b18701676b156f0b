"""From stored rows to what a page shows. They know nothing of SQL, HTTP or markup."""
