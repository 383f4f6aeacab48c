<plan format="hcclang-plan" version="1" name="idle" target="generic" origin="recorded" counts="exactly" count="2" element-bytes="2" grain="4">
  <collective kind="sendrecv" ranks="2">
    <pair from="1" to="0"/>
    <pair from="0" to="1"/>
  </collective>
  <rank id="0"/>
  <rank id="1"/>
</plan>
