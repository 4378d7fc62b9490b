<?php
// service.php includes this.

Shop\spin($rounds);
